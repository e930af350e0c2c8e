//! Nodes and pods in plain integers, and a search that tries every node for every pod. It shares nothing with the engine.

pub const BLOCK: usize = 0;
pub const RACK: usize = 1;
pub const HOST: usize = 2;

/// GPUs, CPUs and the one host port.
pub type Room = [i64; 3];

#[derive(Clone, Debug)]
pub struct Node {
    /// By level, a number that no other domain has.
    pub path: [usize; 3],
    pub size: Room,
    /// Whether it is in each of the two flavors.
    pub flavors: [bool; 2],
}

#[derive(Clone, Debug, Default)]
pub struct Set {
    pub count: usize,
    pub each: Room,
    pub flavor: usize,
    pub required: Option<usize>,
    pub preferred: Option<usize>,
    /// Level and size, widest first.
    pub slices: Vec<(usize, usize)>,
    pub is_grouped: bool,
}

/// By set and rank, the node of each pod that has one.
pub type Seats = Vec<Vec<Option<usize>>>;

pub fn no_seats(sets: &[Set]) -> Seats {
    sets.iter().map(|set| vec![None; set.count]).collect()
}

pub fn take(room: &mut Room, each: Room, pods: i64) {
    room.iter_mut().zip(each).for_each(|(room, each)| *room -= each * pods);
}

pub struct Judge<'a> {
    pub nodes: &'a [Node],
    pub sets: &'a [Set],
    pub free: Vec<Room>,
    /// These pods have taken their room already.
    pub seats: Seats,
}

impl Judge<'_> {
    fn allows(&self, set: usize, rank: usize, node: usize) -> bool {
        let own = &self.sets[set];
        let shares = |level: usize, others: &[Option<usize>]| {
            others.iter().flatten().all(|other| self.nodes[*other].path[level] == self.nodes[node].path[level])
        };
        let mut group = (0..self.sets.len()).filter(|it| *it == set || (own.is_grouped && self.sets[*it].is_grouped));
        self.nodes[node].flavors[own.flavor]
            && own.each.iter().zip(self.free[node]).all(|(need, free)| *need == 0 || *need <= free)
            && own.required.is_none_or(|level| group.all(|other| shares(level, &self.seats[other])))
            && own.slices.iter().all(|(level, size)| shares(*level, &self.seats[set][rank - rank % size..][..*size]))
    }

    fn open(&self) -> Vec<(usize, usize)> {
        let all = self.sets.iter().enumerate().flat_map(|(at, set)| (0..set.count).map(move |rank| (at, rank)));
        all.filter(|(set, rank)| self.seats[*set][*rank].is_none()).collect()
    }

    /// Whether these keep every seat that is taken, and give each other pod one that it may have.
    pub fn accepts(mut self, seats: &Seats) -> bool {
        self.open().into_iter().all(|(set, rank)| {
            let Some(node) = seats[set].get(rank).copied().flatten() else { return false };
            let is_allowed = self.allows(set, rank, node);
            take(&mut self.free[node], self.sets[set].each, 1);
            self.seats[set][rank] = Some(node);
            is_allowed
        }) && self.seats == *seats
    }

    pub fn finds_seats(mut self) -> bool {
        self.try_all(&self.open(), 0)
    }

    fn try_all(&mut self, open: &[(usize, usize)], first: usize) -> bool {
        let Some((&(set, rank), rest)) = open.split_first() else { return true };
        let slice = self.sets[set].slices.last().map_or(usize::MAX, |(_, size)| *size);
        // Pods of one slice can change places, so they take nodes in order.
        let has_twin = rest.first().is_some_and(|(next, later)| *next == set && later / slice == rank / slice);
        (first..self.nodes.len()).any(|node| {
            if !self.allows(set, rank, node) {
                return false;
            }
            take(&mut self.free[node], self.sets[set].each, 1);
            self.seats[set][rank] = Some(node);
            let is_done = self.try_all(rest, if has_twin { node } else { 0 });
            self.seats[set][rank] = None;
            take(&mut self.free[node], self.sets[set].each, -1);
            is_done
        })
    }
}
