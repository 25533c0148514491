//! Gives candidates their epoch, their barycentric period and the name of a known pulsar.

use pulsefold_core::job::Job;

use super::candidate::Candidate;
use crate::cluster::{Cluster, span};
use crate::follow_up::{FollowUp, Frame, InView, Sighting};

/// Completes `candidates`, and returns the frame that their periods are in.
pub fn label(
    job: &Job,
    follow_up: &FollowUp,
    clusters: &[Cluster],
    candidates: &mut [Candidate],
) -> Frame {
    let frame = Frame::new(job, follow_up);
    let in_view = InView::new(job, &frame, &follow_up.catalogue);
    for candidate in candidates {
        let folded = candidate.folded.as_ref();
        let seconds = span(job, clusters[candidate.rank].best.series);
        let seconds = folded.map_or(seconds, |folded| folded.spin.span);
        let (best, width) = (candidate.best(), candidate.ducy * candidate.period);
        // The search's period is good to about one that drifts by the pulse's width.
        let error = folded.map_or(width * best.period / seconds, |own| 3.0 * own.period.error);
        candidate.epoch = frame.epoch(seconds / 2.0);
        candidate.barycentric = frame.to_barycentre(best.period, best.acceleration, seconds / 2.0);
        let period = (candidate.barycentric).map_or(best.period, |timing| timing.period);
        candidate.known = in_view.explain(&Sighting {
            period: (period, error),
            dm: best.dm,
            width,
        });
    }
    frame
}
