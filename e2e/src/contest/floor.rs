//! Nodes in racks and blocks, what is free on each, and whether a placement is valid.

use anyhow::{Context, Result, ensure};

use super::gang::{Gang, Level, Request, Size};

const RACKS_IN_A_BLOCK: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Host {
    pub rack: usize,
    pub size: Size,
    pub free: Size,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Floor(pub Vec<Host>);

/// For each set of a gang, the host of each rank.
pub type Seats = Vec<Vec<usize>>;

impl Host {
    pub fn new(rack: usize, size: Size) -> Self {
        Self { rack, size, free: size }
    }

    pub fn domain(&self, level: Level) -> usize {
        match level {
            Level::Block => self.rack / RACKS_IN_A_BLOCK,
            Level::Rack => self.rack,
        }
    }
}

impl Floor {
    /// Racks of equal nodes, each with 8 GPUs and 64 CPUs.
    pub fn even(racks: usize, hosts_each: usize) -> Self {
        Self((0..racks * hosts_each).map(|host| Host::new(host / hosts_each, Size { gpus: 8, cpus: 64 })).collect())
    }

    pub fn total(&self) -> Size {
        self.0.iter().map(|host| host.size).sum()
    }

    pub fn gpus_in_use(&self) -> usize {
        self.0.iter().map(|host| host.size.gpus - host.free.gpus).sum()
    }

    pub fn racks(&self) -> impl Iterator<Item = &[Host]> {
        self.0.chunk_by(|a, b| a.rack == b.rack)
    }

    /// The racks in which nothing runs.
    pub fn whole_racks(&self) -> usize {
        self.racks().filter(|rack| rack.iter().all(|host| host.free == host.size)).count()
    }

    /// Books a placement. Fails if it is not what the gang asked for, or overbooks a node.
    pub fn seat(&mut self, gang: &Gang, seats: &Seats) -> Result<()> {
        ensure!(seats.len() == gang.0.len(), "{} of {} pod sets are placed", seats.len(), gang.0.len());
        let mut group = Vec::new();
        for (set, hosts) in gang.0.iter().zip(seats) {
            ensure!(hosts.len() == set.count, "{} of {} pods are placed", hosts.len(), set.count);
            for &at in hosts {
                let host = self.0.get_mut(at).with_context(|| format!("there is no node {at}"))?;
                host.free = host.free.minus(set.size).with_context(|| format!("node {at} is overbooked"))?;
            }
            match set.request {
                Request::Unconstrained | Request::Preferred(_) => {}
                Request::Required(level) => self.share(hosts, level)?,
                Request::Slices(size) => {
                    self.share(hosts, Level::Block)?;
                    hosts.chunks(size).try_for_each(|slice| self.share(slice, Level::Rack))?;
                }
                Request::Grouped => group.extend(hosts),
            }
        }
        self.share(&group, Level::Rack)
    }

    pub fn vacate(&mut self, gang: &Gang, seats: &Seats) {
        for (set, hosts) in gang.0.iter().zip(seats) {
            hosts.iter().for_each(|&at| self.0[at].free = self.0[at].free.plus(set.size));
        }
    }

    /// Whether these hosts are all in one domain.
    pub fn are_together(&self, hosts: &[usize], level: Level) -> bool {
        hosts.windows(2).all(|pair| self.0[pair[0]].domain(level) == self.0[pair[1]].domain(level))
    }

    fn share(&self, hosts: &[usize], level: Level) -> Result<()> {
        ensure!(self.are_together(hosts, level), "nodes {hosts:?} are not in one {level:?}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(gang: &Gang, seats: &[&[usize]]) -> String {
        let seats = seats.iter().map(|hosts| hosts.to_vec()).collect();
        Floor::even(26, 2).seat(gang, &seats).map_or_else(|error| error.to_string(), |()| "valid".into())
    }

    #[test]
    fn refuses_each_kind_of_wrong_placement() {
        let racked = Gang::of(3, 4, Request::Required(Level::Rack));
        assert_eq!(verdict(&racked, &[&[0, 0, 1]]), "valid");
        assert_eq!(verdict(&racked, &[&[0, 0, 0]]), "node 0 is overbooked");
        assert_eq!(verdict(&racked, &[&[0, 1, 2]]), "nodes [0, 1, 2] are not in one Rack");
        assert_eq!(verdict(&racked, &[&[0, 1]]), "2 of 3 pods are placed");

        let sliced = Gang::of(4, 4, Request::Slices(2));
        assert_eq!(verdict(&sliced, &[&[0, 1, 2, 2]]), "valid");
        assert_eq!(verdict(&sliced, &[&[0, 2, 1, 2]]), "nodes [0, 2] are not in one Rack");
        assert_eq!(verdict(&sliced, &[&[0, 1, 50, 51]]), "nodes [0, 1, 50, 51] are not in one Block");

        let grouped = Gang(Gang::of(1, 8, Request::Grouped).0.repeat(2));
        assert_eq!(verdict(&grouped, &[&[0], &[1]]), "valid");
        assert_eq!(verdict(&grouped, &[&[1], &[2]]), "nodes [1, 2] are not in one Rack");
    }
}
