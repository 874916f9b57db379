//! Writes a raster as a picture or an array, or refuses to if that would lose its contents.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cerium::Scheduler;
use image::ImageFormat;

use super::picture::{Format, Range};
use super::{Kind, Page, Raster, npy};
use crate::output::{Output, cannot_write};

/// A picture or an array that is yet to be written.
pub struct RasterOutput {
    path: PathBuf,
    output: Output,
    /// `None` for an array.
    format: Option<Format>,
    /// That of the input, so that a filter does not change what counts as white.
    range: Range,
}

impl RasterOutput {
    /// Chooses the format by the extension, in any letter case.
    pub fn create(path: &Path) -> Result<Self> {
        let extension = super::extension(path);
        let format = Format::from_extension(&extension);
        if format.is_none() && extension != "npy" {
            let path = path.display();
            let known = ".png, .jpg, .tif, .bmp, .pgm, .ppm or .npy";
            return Err(crate::usage(format!("cannot write {path}: the name must end in {known}")));
        }
        Ok(Self { path: path.into(), output: Output::create(path)?, format, range: Range::default() })
    }

    pub fn format(&self) -> Option<Format> {
        self.format
    }

    /// Reads the input, in the units of this output. What the output cannot hold is refused before any work.
    pub fn read_input(&mut self, path: &Path) -> Result<Raster> {
        let mut raster = Raster::read(path)?;
        self.check(&raster).with_context(|| cannot_write(self.path.display()))?;
        if self.format.is_some() {
            self.range = Range::of(&raster.pages);
        } else {
            let is_netpbm = raster.format == Some(ImageFormat::Pnm);
            let scaled = raster.pages.iter_mut().filter(|page| is_netpbm || page.samples.kind() == Kind::U8);
            scaled.for_each(Page::fill_range);
        }
        Ok(raster)
    }

    fn check(&self, raster: &Raster) -> Result<()> {
        let form = |page: &Page| (page.shape(), page.samples.kind());
        match self.format {
            Some(format) => format.check(raster)?,
            None => ensure!(
                raster.pages.iter().all(|page| form(page) == form(&raster.pages[0])),
                "the pages of {} differ in size or type, so they are not one array; write .tif",
                raster.path.display()
            ),
        }
        let in_place =
            fs::canonicalize(&self.path).is_ok_and(|path| fs::canonicalize(&raster.path).ok() == Some(path));
        if in_place && let Some(part) = raster.pages.iter().find_map(|page| self.loses(page)) {
            bail!("it is the input, which would lose {part}; write to another file");
        }
        Ok(())
    }

    /// A part of the input that the output would lack.
    fn loses(&self, page: &Page) -> Option<&'static str> {
        page.metadata.lost.or_else(|| match self.format {
            Some(format) => format.loses(page),
            None => (!page.metadata.is_empty()).then_some("its metadata"),
        })
    }

    /// Writes and commits.
    pub fn write(mut self, scheduler: &Scheduler, raster: Raster) -> Result<()> {
        if let Some(format) = self.format {
            let bytes = format
                .encode(scheduler, raster, self.range)
                .with_context(|| cannot_write(self.path.display()))?;
            self.output.write_all(&bytes)?;
            return self.output.commit();
        }
        let (pages, first) = (&raster.pages, &raster.pages[0]);
        let shape = Vec::from_iter((pages.len() > 1).then_some(pages.len()).into_iter().chain(first.shape()));
        npy::write(
            self.output,
            &shape,
            first.complex,
            &Vec::from_iter(pages.iter().map(|page| &page.samples)),
        )
    }
}
