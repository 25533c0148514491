//! The BOINC application API.
