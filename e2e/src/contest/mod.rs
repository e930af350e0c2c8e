//! What `make bench` and `make placement` need to set Muster and a peer the same task.
//!
//! A [`Contender`] is a controller of Kueue's API. A [`Floor`] is nodes in racks, with books of its own by which
//! it judges where a [`Gang`] was placed. `objects` puts both into the API's terms, and reads assignments back.

mod contender;
mod floor;
mod gang;
pub mod objects;

pub use contender::{Contender, PeerOptions};
pub use floor::{Floor, Host, Seats};
pub use gang::{Gang, Level, PodSet, Request, Size};
