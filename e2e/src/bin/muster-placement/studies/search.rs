//! Exhaustive searches, for gangs whose sets each need one rack.

use muster_e2e::contest::{Floor, Gang, Host, PodSet, Size};

use super::corner::Start;

pub fn fits(floor: &Floor, gang: &Gang) -> bool {
    place(&mut floor.0.clone(), &gang.0)
}

fn place(hosts: &mut [Host], sets: &[PodSet]) -> bool {
    let Some((set, later)) = sets.split_first() else { return true };
    let mut racks: Vec<_> = hosts.iter().map(|host| host.rack).collect();
    racks.dedup();
    racks.into_iter().any(|rack| {
        let own: Vec<_> = (0..hosts.len()).filter(|at| hosts[*at].rack == rack).collect();
        spread(hosts, &own, set.size, set.count, later)
    })
}

/// Tries every way to put so many pods on these hosts.
fn spread(hosts: &mut [Host], own: &[usize], size: Size, count: usize, later: &[PodSet]) -> bool {
    if count == 0 {
        return place(hosts, later);
    }
    let room = |at: &usize| (1..=count).take_while(|pods| hosts[*at].free.minus(size.times(*pods)).is_some()).count();
    if own.iter().map(room).sum::<usize>() < count {
        return false;
    }
    let (at, before) = (own[0], hosts[own[0]].free);
    let found = (0..=count).rev().any(|pods| {
        before.minus(size.times(pods)).is_some_and(|free| {
            hosts[at].free = free;
            spread(hosts, &own[1..], size, count - pods, later)
        })
    });
    hosts[at].free = before;
    found
}

/// The fewest GPUs of any work whose going leaves room for a gang of one set.
pub fn least_evicted(start: &Start, gang: &Gang) -> Option<usize> {
    let in_rack = |rack: &[Host]| {
        let is_there = |host: &usize| start.floor.0[*host].rack == rack[0].rack;
        let there: Vec<_> = start.running.iter().filter(|(_, seats)| seats.iter().flatten().any(is_there)).collect();
        let cost = |choice: usize| {
            let (mut floor, mut gpus) = (start.floor.clone(), 0);
            for (_, (victim, seats)) in there.iter().enumerate().filter(|(at, _)| choice >> at & 1 == 1) {
                floor.vacate(victim, seats);
                gpus += victim.total().gpus;
            }
            fits(&floor, gang).then_some(gpus)
        };
        (0..1 << there.len()).filter_map(cost).min()
    };
    start.floor.racks().filter_map(in_rack).min()
}

#[cfg(test)]
mod tests {
    use muster_e2e::contest::{Level, Request};

    use super::*;

    fn gang(sets: &[(usize, usize)]) -> Gang {
        Gang(sets.iter().flat_map(|&(count, gpus)| Gang::of(count, gpus, Request::Required(Level::Rack)).0).collect())
    }

    #[test]
    fn sizes_share_nodes_but_a_set_does_not_leave_its_rack() {
        let floor = Floor::even(2, 2);
        assert!(fits(&floor, &gang(&[(2, 3), (2, 5), (2, 8)])));
        assert!(!fits(&floor, &gang(&[(3, 3), (2, 5), (2, 8)])));
        assert!(!fits(&floor, &gang(&[(3, 8)])));
    }

    #[test]
    fn a_victim_costs_its_gpus_in_other_racks_too() {
        let mut start = Start::empty(Floor::even(2, 2));
        start.add(Gang::of(2, 2, Request::Unconstrained), vec![0, 2]);
        start.add(Gang::of(1, 3, Request::Unconstrained), vec![1]);
        start.add(Gang::of(1, 8, Request::Unconstrained), vec![3]);
        assert_eq!(least_evicted(&start, &gang(&[(1, 8)])), Some(3));
        assert_eq!(least_evicted(&start, &gang(&[(2, 8)])), Some(7));
        assert_eq!(least_evicted(&start, &gang(&[(3, 8)])), None);
    }
}
