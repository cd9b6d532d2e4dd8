//! Go projects as people lay them out.
