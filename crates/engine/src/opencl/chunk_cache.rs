//! Keeping the launches of chunks, since trials mostly repeat the same ones.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

/// Prepared chunks, whose tables of work stay on the device.
pub struct ChunkCache<Key, Chunk> {
    chunks: HashMap<Key, Arc<Chunk>>,
    /// Words in all their tables.
    table_words: usize,
}

impl<Key, Chunk> Default for ChunkCache<Key, Chunk> {
    fn default() -> Self {
        ChunkCache {
            chunks: HashMap::new(),
            table_words: 0,
        }
    }
}

impl<Key: Clone + Eq + Hash, Chunk> ChunkCache<Key, Chunk> {
    pub fn get(&self, key: &Key) -> Option<Arc<Chunk>> {
        self.chunks.get(key).cloned()
    }

    pub fn clear(&mut self) {
        self.chunks.clear();
        self.table_words = 0;
    }

    /// Counts a table of `words` that is about to be uploaded. If all the tables would then pass
    /// `most` words, the earlier ones are freed first.
    pub fn make_room(&mut self, words: usize, most: usize) {
        if self.table_words + words > most {
            self.clear();
        }
        self.table_words += words;
    }

    /// Keeps `chunk`, and returns it.
    pub fn insert(&mut self, key: &Key, chunk: Chunk) -> Arc<Chunk> {
        let chunk = Arc::new(chunk);
        self.chunks.insert(key.clone(), chunk.clone());
        chunk
    }
}
