//! What a site needs to switch: its clients, its old manifests, and a check beforehand.

mod convert;
mod visibility;
