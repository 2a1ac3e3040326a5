"""From the intermediate form to machine code and PTX, through LLVM."""
