"""Which operator, module and line launched each kernel, what work that operator has to do, and lifting it out."""
