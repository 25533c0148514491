//! What ties a candidate to the world: its period at the barycentre, and the known pulsar that it is.

mod frame;
mod known;
mod settings;

pub use frame::{Frame, Timing};
pub use known::{InView, Known, Sighting, spin_at};
pub use pulsefold_input::barycentre::DAY;
pub use settings::{FollowUp, HandOver};
