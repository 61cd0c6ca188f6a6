//! `floor LAKE THREADS`: lists the lake, opens each file and reads its last 8 KB. No importer can
//! do less.

use std::error::Error;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Mutex;

const TAIL_BYTES: u64 = 8 << 10;

/// Reads the files directly in `folder`, and returns how many there were and its subfolders.
fn read_folder(folder: PathBuf) -> io::Result<(u64, Vec<PathBuf>)> {
    let (mut files, mut folders, mut tail) = (0, Vec::new(), [0; TAIL_BYTES as usize]);
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            folders.push(entry.path());
            continue;
        }
        let file = File::open(entry.path())?;
        let size = file.metadata()?.len();
        let len = size.min(TAIL_BYTES);
        file.read_exact_at(&mut tail[..len as usize], size - len)?;
        files += 1;
    }
    Ok((files, folders))
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, lake, threads] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: floor LAKE THREADS".into());
    };
    let (mut files, folders) = read_folder(lake.into())?;
    let waiting = Mutex::new(folders);
    let work = || {
        let mut files = 0;
        let next = || waiting.lock().unwrap().pop();
        while let Some(folder) = next() {
            let (count, folders) = read_folder(folder)?;
            waiting.lock().unwrap().extend(folders);
            files += count;
        }
        io::Result::Ok(files)
    };
    let threads: usize = threads.parse()?;
    files += std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum::<io::Result<u64>>()
    })?;
    println!("{files}");
    Ok(())
}
