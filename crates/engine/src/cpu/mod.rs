//! The CPU engine. Threads share the transforms, and vector instructions are chosen at run time.

mod condition;
mod context;
mod dedisperse;
mod downsample;
mod engine;
mod fold;
mod isa;
mod notch;
pub mod padded;
mod pulses;
mod quartiles;
mod whiten;

pub use context::Context;
pub use engine::Cpu;
pub use isa::Isa;
pub use pulses::CpuPulses;
