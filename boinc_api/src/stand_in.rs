//! A stand-in client.
