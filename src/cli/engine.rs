//! The flags that choose where the work is done.

use clap::{Args, ValueEnum};

use crate::error::{Error, ErrorKind, Result};
use crate::model::{Run, SparkOptions};
use crate::service::Service;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum EngineChoice {
    Local,
    Spark,
}

#[derive(Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineFlags {
    /// Where footers and rows are read and rewritten [default: local]
    #[arg(long, ignore_case = true)]
    engine: Option<EngineChoice>,
    /// As spark-submit takes it: yarn, spark://HOST:PORT, k8s://https://HOST:PORT or local[N]
    #[arg(long, value_name = "URL")]
    spark_master: Option<String>,
    /// A setting for Spark, such as spark.executor.instances=20; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    spark_conf: Vec<String>,
}

impl EngineFlags {
    /// Returns the Spark options that the flags choose (`None` for the local engine), or `base` if they choose no
    /// engine.
    pub fn apply_to(&self, base: Option<SparkOptions>) -> Result<Option<SparkOptions>> {
        match (self.engine, &self.spark_master) {
            (Some(EngineChoice::Spark), Some(master)) => SparkOptions::new(master, self.spark_conf.clone()).map(Some),
            (Some(EngineChoice::Spark), None) => {
                Err(Error::new(ErrorKind::Usage, "--engine spark needs --spark-master")
                    .hint("On EMR that is --spark-master yarn."))
            }
            (_, master) if master.is_some() || !self.spark_conf.is_empty() => {
                Err(Error::new(ErrorKind::Usage, "--spark-master and --spark-conf apply only to the Spark engine")
                    .hint("Add --engine spark."))
            }
            (engine, _) => Ok(base.filter(|_| engine.is_none())),
        }
    }
}

/// Applies the engine flags to a plan that waits for review, and returns the updated run.
pub(super) async fn with_engine(service: &Service, run: Run, flags: &EngineFlags) -> Result<Run> {
    match flags.apply_to(run.spark.clone())? {
        spark if spark == run.spark => Ok(run),
        spark => service.reviews().choose_engine(&run, spark).await,
    }
}
