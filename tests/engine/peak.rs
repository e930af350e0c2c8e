//! The most that the tasks of a graph can use at one time.

use muster::engine::peak::peak;
use muster::engine::units::Amount;

#[test]
fn it_is_the_heaviest_set_of_tasks_in_which_none_follows_another() {
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let needs = Vec::from_iter((0..rng.usize(..9)).map(|_| Amount::units(rng.i64(0..6))));
        let tasks = || 0..needs.len();
        let pairs = tasks().flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
        let order = Vec::from_iter(pairs.filter(|_| rng.u8(..3) == 0));
        let mut before = vec![0_u32; needs.len()];
        order.iter().for_each(|(earlier, later)| before[*later] |= before[*earlier] | 1 << earlier);
        let members = |set: u32| tasks().filter(move |task| set & 1 << task != 0);
        let free = (0..1 << needs.len()).filter(|set| members(*set).all(|task| before[task] & set == 0));
        let heaviest = free.map(|set| members(set).map(|task| needs[task]).sum::<Amount>()).max();
        assert_eq!(Some(peak(&needs, &order)), heaviest, "{needs:?} in the order {order:?}");
    }
}
