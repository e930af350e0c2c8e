//! Quota over a tree of cohorts: `tree` has its structure and the arithmetic of borrowing, `shares` that of fair sharing,
//! and `standings` the borrowers in the order of their shares.

mod shares;
mod standings;
mod tree;
mod units;

pub use shares::{
    all_fall_with, current_share, rank, share, share_as_borrower, share_falls_with, share_with, shares_between,
};
pub use tree::{Pool, QuotaTree};
pub use units::{PoolId, Score, Share, Slot};
