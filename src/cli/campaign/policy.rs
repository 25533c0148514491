//! The options that say how tasks are sent and validated.

use anyhow::Result;

use crate::deploy::server::database::plain;
use crate::deploy::server::submit::{MAX_DAYS, MAX_QUORUM, Policy};
use crate::deploy::validate::recompute_count;

#[derive(clap::Args, Debug)]
pub struct PolicyOptions {
    /// The application's name [default: as last time, or pulsefold]
    #[arg(long, value_name = "NAME", value_parser = |name: &str| plain(name).map(str::to_owned))]
    app: Option<String>,

    /// The results of a task that must agree [default: as last time, or 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_QUORUM)))]
    quorum: Option<u32>,

    /// The trials of each result that the validator recomputes, or `all` [default: as last time, or 1]
    #[arg(long, value_name = "N", value_parser = recompute)]
    recompute: Option<String>,

    /// A task's deadline [default: as last time, or 7]
    #[arg(long, value_name = "DAYS", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_DAYS)))]
    days: Option<u32>,
}

fn recompute(text: &str) -> Result<String> {
    Ok(match recompute_count(text)? {
        usize::MAX => "all".into(),
        count => count.to_string(),
    })
}

impl PolicyOptions {
    /// Changes what was given, and leaves the rest.
    pub fn apply(self, policy: &mut Policy) {
        let old = policy.clone();
        *policy = Policy {
            app: self.app.unwrap_or(old.app),
            quorum: self.quorum.unwrap_or(old.quorum),
            recompute: self.recompute.unwrap_or(old.recompute),
            days: self.days.unwrap_or(old.days),
        };
        if policy.recompute == "0" {
            log::warn!("with no trial recomputed, volunteers who agree can invent a result");
        }
    }
}
