//! Placement on small seeded cases, judged by a search that tries everything. `MUSTER_SEEDS=100..5000` plays other seeds.

mod case;
mod fit;
mod judge;
mod lost_nodes;
mod victims;
