// Work between the two halves of a cluster barrier, which ptxas starts one cycle after the arrival.
#define ARRIVE asm volatile("barrier.cluster.arrive.aligned;" ::: "memory")
#define WAIT asm volatile("barrier.cluster.wait.aligned;" ::: "memory")

extern "C" __global__ void __cluster_dims__(2, 1, 1) k(const float* in, float* out, int steps) {
    __shared__ float exchanged[256];
    __shared__ volatile float own[256];
    const int l = threadIdx.x, t = blockIdx.x * 256 + l;
    unsigned remote = __cvta_generic_to_shared(exchanged + (l + 33) % 256);
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(remote) : "r"(~blockIdx.x & 1));
    float v = in[t], sum = 0;
#pragma unroll 1
    for (int i = 0; i < steps; i++) {
        exchanged[l] = v;
        ARRIVE; own[l] = v; WAIT;
        asm volatile("ld.shared::cluster.f32 %0, [%1];" : "=f"(v) : "r"(remote) : "memory");
        ARRIVE; sum += ((const volatile float*)in)[t + 4099 * i]; WAIT;
        ARRIVE; sum += __shfl_xor_sync(~0u, v, 5); WAIT;
        ARRIVE; sum += own[l] + __sinf(v); WAIT;
        v = v * 0.9f + i;
    }
    out[t] = sum;
}
