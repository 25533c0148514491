//! Readers and writers of the file formats of other programs.

mod fits;
pub mod npz;
pub mod presto;
pub mod psrfits;
pub mod rffa;
pub mod rfifind;
pub mod sigproc;
pub mod sky;
pub mod spectra;
pub mod text;
pub mod zaplist;
