//! The kernels against the definitions, on every set of instructions that this processor has.

mod fold;
mod padded;
mod tree;
