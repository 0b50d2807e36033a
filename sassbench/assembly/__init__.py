"""Turn text into cubins and back: the functions behind asm, disasm, check and analyze."""
