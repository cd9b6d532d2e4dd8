//! C and C++ projects as people lay them out.
