//! The kernels against the definitions, on every set of instructions that this processor has.

mod fold;
mod tree;
