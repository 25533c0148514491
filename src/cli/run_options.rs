//! The options that choose where and how fast a job runs, and never change its result.
