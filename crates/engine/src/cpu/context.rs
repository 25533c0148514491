//! What every loop of the CPU engine needs.

use super::isa::Isa;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The vector instructions to use.
    pub isa: Isa,
    /// Blocks while the run is suspended. A loop calls it every few milliseconds.
    pub pause: &'a (dyn Fn() + Sync),
}
