// Buffers are filled and summed on the card, so that thousands of runs copy almost nothing.
typedef unsigned long long u64;
#define FOR_EACH_WORD for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)

__device__ u64 mixed(u64 x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ x >> 27) * 0x94d049bb133111ebull;
    return x ^ x >> 31;
}

extern "C" __global__ void fill(unsigned* words, u64 count, unsigned random_bits, unsigned set_bits) {
    FOR_EACH_WORD words[i] = (mixed(i + 1) & random_bits) | set_bits;
}

extern "C" __global__ void digest(const unsigned* words, u64 count, u64* total) {
    u64 sum = 0;
    FOR_EACH_WORD sum += words[i] ? mixed(i << 32 | words[i]) : 0;
    for (int lane = 16; lane; lane /= 2) sum += __shfl_xor_sync(~0u, sum, lane);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}
