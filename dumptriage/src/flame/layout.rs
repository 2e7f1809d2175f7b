//! Where each frame is drawn.

use std::cmp::Ordering;

use super::hottest::share;
use super::profile::{Profile, ROOT};

/// One frame's box. Positions are shares of the whole width.
pub struct Bar<'a> {
    pub name: &'a str,
    pub depth: usize,
    pub start: f64,
    pub width: f64,
    pub weight: f64,
    /// In a comparison, how the frame's total changed; see [`super::Unit::change`].
    pub change: Option<f64>,
    /// In a comparison, how its own weight changed, from -1 to 1 of the greatest change.
    pub heat: f64,
}

pub struct Layout<'a> {
    /// Parents first, then from left to right.
    pub bars: Vec<Bar<'a>>,
    /// Frames too narrow or deep to draw. Their weight stays in their parents.
    pub left_out: usize,
}

impl Profile {
    /// The widest frames, at most `most` of them and none deeper than `deepest`.
    pub fn layout(&self, most: usize, deepest: usize) -> Layout<'_> {
        let totals = self.totals(|frame| frame.own);
        let before = self.totals(|frame| frame.own_before);
        let change = |then, now| self.unit.change((then, before[ROOT]), (now, totals[ROOT]));
        let own_changes = self
            .frames
            .iter()
            .map(|frame| change(frame.own_before, frame.own).abs());
        let greatest_change = own_changes.fold(0.0, f64::max);

        let mut bars = Vec::new();
        let mut next_start = vec![0.0];
        for (id, depth) in self.preorder() {
            let (frame, width) = (&self.frames[id], share(totals[id], totals[ROOT]));
            next_start.truncate(depth + 1);
            let start = next_start[depth];
            next_start[depth] += width;
            next_start.push(start);
            if width > 0.0 {
                bars.push(Bar {
                    name: &self.names[frame.name],
                    depth,
                    start,
                    width,
                    weight: totals[id],
                    change: self.compared.then(|| change(before[id], totals[id])),
                    heat: share(change(frame.own_before, frame.own), greatest_change),
                });
            }
        }

        let all = bars.len();
        bars.retain(|bar| bar.depth <= deepest);
        // No child outranks its parent, so the best frames always form a tree.
        let mut ranked: Vec<usize> = (0..bars.len()).collect();
        ranked.sort_by(|&a, &b| outranks(&bars[a], &bars[b]));
        let mut kept = vec![false; bars.len()];
        ranked
            .into_iter()
            .take(most)
            .for_each(|index| kept[index] = true);
        let mut kept = kept.into_iter();
        bars.retain(|_| kept.next() == Some(true));
        Layout {
            left_out: all - bars.len(),
            bars,
        }
    }
}

fn outranks(a: &Bar, b: &Bar) -> Ordering {
    b.width.total_cmp(&a.width).then(a.depth.cmp(&b.depth))
}
