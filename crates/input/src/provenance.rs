//! What a header says that only labels the candidates.

/// These are no part of a job, since they change no result and science 1's work units lack them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Provenance {
    /// Whether the times are those at the Solar System's barycentre, if that is known.
    pub is_barycentric: Option<bool>,
    /// The beam's number in a receiver of several.
    pub beam: Option<u32>,
}

impl Provenance {
    /// Samples as a telescope took them.
    pub(crate) const TOPOCENTRIC: Provenance = Provenance {
        is_barycentric: Some(false),
        beam: None,
    };

    /// What `self` and `other` agree on.
    pub(crate) fn shared_with(self, other: Provenance) -> Provenance {
        Provenance {
            is_barycentric: (self.is_barycentric).filter(|&own| Some(own) == other.is_barycentric),
            beam: self.beam.filter(|&own| Some(own) == other.beam),
        }
    }
}
