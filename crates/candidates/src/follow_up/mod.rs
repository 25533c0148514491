//! What ties a candidate to the world: its period at the barycentre, and the known pulsar that it is.

mod barycentre;
mod frame;
mod kepler;
mod known;
mod settings;

pub use barycentre::DAY;
pub use frame::{Frame, Timing, known_position};
pub use known::{InView, Known, Sighting, spin_at};
pub use settings::{FollowUp, HandOver};
