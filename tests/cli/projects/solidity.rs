//! Solidity projects as people lay them out.
