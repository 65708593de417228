//! One copy of each text that many views hold, such as the name of a node or of a driver.

use std::collections::HashSet;
use std::sync::Arc;

#[derive(Default)]
pub struct SharedTexts {
    texts: HashSet<Arc<str>>,
    /// The size at which the texts that nothing holds any more are dropped next.
    limit: usize,
}

impl SharedTexts {
    /// Replaces each text with an equal one that is held already, if there is one.
    pub(crate) fn share<'a>(&mut self, texts: impl IntoIterator<Item = &'a mut Arc<str>>) {
        for text in texts {
            match self.texts.get(text) {
                Some(known) => *text = known.clone(),
                None => drop(self.texts.insert(text.clone())),
            }
        }
        if self.texts.len() > self.limit {
            self.texts.retain(|text| Arc::strong_count(text) > 1);
            self.limit = 2 * self.texts.len() + 16;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_texts_become_one_and_those_that_nothing_holds_do_not_pile_up() {
        let (mut shared, mut held) = (SharedTexts::default(), ["a", "a"].map(Arc::from));
        shared.share(&mut held);
        assert!(Arc::ptr_eq(&held[0], &held[1]));
        for number in 0..1000 {
            shared.share([&mut number.to_string().into()]);
        }
        assert!(shared.texts.len() < 25 && shared.texts.contains("a"));
    }
}
