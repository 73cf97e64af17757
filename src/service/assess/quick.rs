//! An assessment from the catalog and the listings alone.

use futures::{StreamExt, TryStreamExt};

use super::{Assessment, Size, Speed, Verdict};
use crate::error::Result;
use crate::hive::LISTINGS_AT_ONCE;
use crate::model::text::counted;
use crate::model::{Failure, Finding, Settings, SourceName, StrayObjects};
use crate::plan::BYTES_PER_REQUEST;
use crate::service::Service;
use crate::service::browse::Weight;
use crate::service::many::{Candidate, for_each};

impl Service {
    /// Reads no object, and leaves no run in the journal.
    pub async fn assess_quickly(&self, sources: Vec<Candidate>, settings: &Settings, speed: Speed) -> Vec<Assessment> {
        let assess = |Candidate { source: name, format }: Candidate| async move {
            self.list_source(&name, format, settings, speed).await.unwrap_or_else(|error| {
                let Failure { code, detail } = error.into();
                Assessment::stopped(&name, format, code, detail)
            })
        };
        for_each(sources, assess).await
    }

    async fn list_source(
        &self,
        name: &SourceName,
        format: &'static str,
        settings: &Settings,
        speed: Speed,
    ) -> Result<Assessment> {
        let source = &self.host.source(name, settings, None).await?;
        let discovery = source.discover().await?;
        let weigh = |partition| Weight::of(source, partition);
        let weighed = futures::stream::iter(discovery.partitions).map(weigh).buffer_unordered(LISTINGS_AT_ONCE);
        let weights: Result<Vec<_>> = weighed.try_collect().await;
        let (mut size, mut files) = (Size::default(), 0);
        for Weight { objects, bytes } in weights?.into_iter().filter(|weight| weight.objects > 0) {
            (size.objects, size.bytes) = (size.objects + objects, size.bytes + bytes);
            size.partitions += u64::from(!source.declared.keys.is_empty());
            files += bytes.div_ceil(settings.target_file_size);
        }
        let (copied, files) = if settings.in_place { (0, 0) } else { (size.bytes, files) };
        size.estimated_requests = size.objects + files + 2 * copied / BYTES_PER_REQUEST;
        size.estimated_seconds = speed.seconds(copied, size.estimated_requests);
        size.objects += discovery.strays.len() as u64;
        size.bytes += discovery.strays.iter().map(|stray| stray.object.size).sum::<u64>();

        let (blocking, others): (Vec<_>, Vec<_>) =
            source.findings.iter().chain(&discovery.findings).partition(|finding| finding.blocks());
        let sentences = |findings: Vec<&Finding>| findings.into_iter().map(Finding::sentence).collect::<Vec<_>>();
        let (mut blockers, mut losses) = (sentences(blocking), Vec::new());
        if let Some(first) = discovery.strays.first() {
            let strays = counted(discovery.strays.len() as u64, "object");
            let strays = format!("{strays} in no partition, such as {}", first.object.uri);
            match settings.strays() {
                StrayObjects::Fail => blockers.push(format!("{strays}. Register them, or choose --stray-objects.")),
                _ => losses.push(strays),
            }
        }
        let verdict = match (blockers.is_empty(), losses.is_empty()) {
            (false, _) => Verdict::Blocked,
            (true, false) => Verdict::Lossy,
            (true, true) => Verdict::Listed,
        };
        let bare = Assessment::bare(name.to_string(), format, verdict);
        Ok(Assessment { size: Some(size), blockers, losses, notes: sentences(others), ..bare })
    }
}
