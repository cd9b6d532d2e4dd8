//! Python projects as people lay them out.
