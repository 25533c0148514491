//! Tests of the rules of science 2.
