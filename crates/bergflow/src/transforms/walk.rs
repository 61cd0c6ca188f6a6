//! Lists all that one pattern matches, on one worker.

use bergflow_storage::{Folder, Page, Pattern, Resolved, Storage, StorageError};
use futures::stream::{BoxStream, SelectAll, TryStreamExt};

const REMOTE_FOLDERS_AT_ONCE: usize = 32;

pub(super) struct Walk {
    storage: Storage,
    unresolved: Option<Pattern>,
    waiting: Vec<Folder>,
    listings: SelectAll<BoxStream<'static, Result<Page, StorageError>>>,
}

impl Walk {
    pub(super) fn new(storage: Storage, pattern: Pattern) -> Self {
        Self { storage, unresolved: Some(pattern), waiting: Vec::new(), listings: SelectAll::new() }
    }

    /// Some more files and unreadable entries, perhaps none, or `None` at the end.
    pub(super) async fn next_page(&mut self) -> Result<Option<Page>, StorageError> {
        if let Some(pattern) = self.unresolved.take() {
            match self.storage.resolve(&pattern).await? {
                Resolved::File(file) => {
                    return Ok(Some(Page { files: vec![file], ..Page::default() }));
                }
                Resolved::Folder(root) => self.waiting.push(root),
                Resolved::Missing => {}
            }
        }
        loop {
            self.start_listings();
            if let Some(mut page) = self.listings.try_next().await? {
                self.waiting.append(&mut page.folders);
                return Ok(Some(page));
            }
            if self.waiting.is_empty() {
                return Ok(None);
            }
        }
    }

    fn start_listings(&mut self) {
        // Local folders are read on this thread, so more at once would only hold more open.
        let is_local = |folder: &Folder| folder.location().local_path().is_some();
        let most =
            if self.waiting.last().is_some_and(is_local) { 1 } else { REMOTE_FOLDERS_AT_ONCE };
        while self.listings.len() < most
            && let Some(folder) = self.waiting.pop()
        {
            self.listings.push(self.storage.list(folder));
        }
    }
}
