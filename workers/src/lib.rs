//! The workers of Cerium.
