//! Splitting a job into tasks, joining their results, and installing the program.
