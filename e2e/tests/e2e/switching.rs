//! What a site needs to switch: its clients, its old manifests, and a check beforehand.

mod check;
mod convert;
mod visibility;
