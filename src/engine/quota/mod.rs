//! Quota over a tree of cohorts: `tree` has its structure and the arithmetic of borrowing, `shares` that of fair sharing,
//! and `standings` the borrowers in the order of their shares.

mod shares;
mod standings;
mod tree;

pub use shares::{Score, Share, current_share, share, share_as_borrower, share_with, shares_between};
pub use tree::{Pool, PoolId, QuotaTree, Slot};
