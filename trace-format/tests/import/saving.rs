//! How a log was saved, packed or cut does not change its calls.

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use heapsmith_trace::ImportOptions;
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::formats::SAMPLES;
use crate::support::{read, try_read};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn every_way_of_saving_gives_the_same_trace() {
    for sample in SAMPLES {
        let (log, clean) = (sample.log, read(sample.log).exported);
        let windows = format!("\u{feff}{}", log.replace('\n', "\r\n"));
        let (front, back) = log.as_bytes().split_at(log.len() / 2);
        let mut copies = vec![
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.into_bytes(),
            format!("\n \n{}", log.replace('\n', " \t\n\n")).into_bytes(),
            log.trim_end().into(),
            format!("# **1** run\n{log}# --2024-- run\n").into_bytes(),
            [gzip(front), gzip(back)].concat(),
            zstd::encode_all(log.as_bytes(), 0).unwrap(),
            zip(&[("__MACOSX/._log", "junk"), ("logs/", ""), ("logs/log", log)]),
        ];
        if matches!(sample.format, "android" | "logalloc" | "csapp" | "pin") {
            copies.push(log.to_uppercase().into_bytes());
        }
        for (index, copy) in copies.into_iter().enumerate() {
            assert_eq!(read(copy).exported, clean, "{} {index}", sample.format);
        }
    }
}

#[test]
fn a_log_cut_anywhere_keeps_the_calls_of_its_whole_lines() {
    let options = ImportOptions::default();
    for sample in SAMPLES {
        let mut whole_lines = Vec::new();
        for length in 0..sample.log.len() {
            let cut = &sample.log[..length];
            let outcome = try_read(cut, &options);
            assert!(outcome.is_ok() || whole_lines.is_empty(), "{cut}\n{outcome:?}");
            let Ok(outcome) = outcome else { continue };
            assert!(outcome.calls.starts_with(&whole_lines), "{cut}");
            if cut.ends_with('\n') {
                assert!(sample.calls_in_short.starts_with(&outcome.calls_in_short()), "{cut}");
                whole_lines = outcome.calls;
            } else if !outcome.imported.summary.truncated {
                let is_told = outcome.remarks().contains("no line break");
                assert!(is_told || outcome.calls == whole_lines, "{cut}");
            }
        }
    }
}

#[test]
fn a_cut_compressed_log_is_read_as_far_as_it_goes() {
    let log: String = (1..40_000).map(|size| format!("1: malloc {size:#x}0 {size}\n")).collect();
    let whole = read(&log).calls;
    for packed in [gzip(log.as_bytes()), zstd::encode_all(log.as_bytes(), 0).unwrap()] {
        let outcome = read(&packed[..packed.len() * 3 / 4]);
        assert!(outcome.imported.summary.truncated && whole.starts_with(&outcome.calls));
        assert!(outcome.calls.len() > whole.len() / 2);
    }
}
