"""From the IR to machine code and PTX, through LLVM."""
