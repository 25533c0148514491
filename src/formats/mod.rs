//! Readers and writers of the file formats of other programs.

pub mod npz;
pub mod presto;
pub mod rffa;
pub mod sigproc;
pub mod sky;
pub mod text;
pub mod zaplist;
