//! Node projects as people lay them out.
