//! An assessment from the catalog and the listings alone.

use futures::{StreamExt, TryStreamExt};

use super::{Assessment, AssessmentVerdict, EstimateBasis, TableSize};
use crate::error::Result;
use crate::hive::{MAX_CONCURRENT_LISTINGS, TableFormat};
use crate::model::text::pluralize;
use crate::model::{Finding, RunFailure, Settings, SourceName, StrayObjects};
use crate::plan::BYTES_PER_REQUEST;
use crate::service::AssessmentService;
use crate::service::browse::PartitionSize;
use crate::service::bulk::{SourceCandidate, for_each};

impl AssessmentService<'_> {
    /// Reads no object, and leaves no run in the journal.
    pub async fn assess_quickly(
        self,
        sources: Vec<SourceCandidate>,
        settings: &Settings,
        basis: EstimateBasis,
    ) -> Vec<Assessment> {
        let assess = |SourceCandidate { source: name, format, .. }: SourceCandidate| async move {
            self.list_source(&name, format, settings, basis).await.unwrap_or_else(|error| {
                let RunFailure { code, detail } = error.into();
                Assessment::unplanned(&name, format, code, detail)
            })
        };
        for_each(sources, assess).await
    }

    async fn list_source(
        self,
        name: &SourceName,
        format: TableFormat,
        settings: &Settings,
        basis: EstimateBasis,
    ) -> Result<Assessment> {
        let source = &self.session.source(name, settings, None).await?;
        let discovery = source.discover().await?;
        let measure = |partition| PartitionSize::of(source, partition);
        let measured =
            futures::stream::iter(discovery.partitions).map(measure).buffer_unordered(MAX_CONCURRENT_LISTINGS);
        let sizes: Result<Vec<_>> = measured.try_collect().await;
        let mut size = TableSize::default();
        let mut files = 0;
        for PartitionSize { objects, bytes } in sizes?.into_iter().filter(|weight| weight.objects > 0) {
            size.objects += objects;
            size.bytes += bytes;
            size.partitions += u64::from(!source.declared.keys.is_empty());
            files += bytes.div_ceil(settings.target_file_size);
        }
        let (copied, files) = if settings.in_place { (0, 0) } else { (size.bytes, files) };
        size.estimated_requests = size.objects + files + 2 * copied / BYTES_PER_REQUEST;
        size = basis.estimate(size, copied, files);
        size.objects += discovery.strays.len() as u64;
        size.bytes += discovery.strays.iter().map(|stray| stray.object.size).sum::<u64>();

        let (blocking, others): (Vec<_>, Vec<_>) =
            source.findings.iter().chain(&discovery.findings).partition(|finding| finding.blocks());
        let sentences = |findings: Vec<&Finding>| findings.into_iter().map(Finding::sentence).collect::<Vec<_>>();
        let mut blockers = sentences(blocking);
        let mut losses = Vec::new();
        if let Some(first) = discovery.strays.first() {
            let strays = pluralize(discovery.strays.len() as u64, "object");
            let strays = format!("{strays} in no partition, such as {}", first.object.uri);
            match settings.strays() {
                StrayObjects::Fail => blockers.push(format!("{strays}. Register them, or choose --stray-objects.")),
                _ => losses.push(strays),
            }
        }
        let verdict = match (blockers.is_empty(), losses.is_empty()) {
            (false, _) => AssessmentVerdict::Blocked,
            (true, false) => AssessmentVerdict::Lossy,
            (true, true) => AssessmentVerdict::Listed,
        };
        let bare = Assessment::bare(name.to_string(), format, verdict);
        Ok(Assessment { size: Some(size), blockers, losses, notes: sentences(others), ..bare })
    }
}
