# Usage: Rscript rivals.R FOLDER METHOD...
# Reads FOLDER/{counts.mtx,groups.txt}; writes each method's size factors and seconds to FOLDER/METHOD.txt.
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
sparse <- as(Matrix::t(Matrix::readMM(file.path(folder, "counts.mtx"))), "CsparseMatrix")
dense <- as.matrix(sparse)
groups <- readLines(file.path(folder, "groups.txt"))

# Loading a package and building its container are not timed.
prepare <- list(
  tmm = function() {
    loadNamespace("edgeR")
    function() edgeR::calcNormFactors(dense) * colSums(dense)
  },
  deseq = function() {
    loadNamespace("DESeq2")
    function() DESeq2::estimateSizeFactorsForMatrix(dense)
  },
  deseq_pseudocount = function() {
    loadNamespace("DESeq2")
    function() DESeq2::estimateSizeFactorsForMatrix(dense + 1)
  },
  poscounts = function() {
    loadNamespace("DESeq2")
    function() DESeq2::estimateSizeFactorsForMatrix(dense, type = "poscounts")
  },
  css = function() {
    experiment <- metagenomeSeq::newMRexperiment(dense)
    function() metagenomeSeq::normFactors(metagenomeSeq::cumNorm(experiment))
  },
  clr = function() function() exp(colMeans(log(dense + 1))),
  pooling = function() {
    loadNamespace("scran")
    function() scran::calculateSumFactors(sparse, positive = FALSE)
  },
  pooling_clusters = function() {
    loadNamespace("scran")
    function() scran::calculateSumFactors(sparse, clusters = scran::quickCluster(sparse), positive = FALSE)
  },
  pooling_groups = function() {
    loadNamespace("scran")
    function() scran::calculateSumFactors(sparse, clusters = groups, positive = FALSE)
  }
)

for (method in arguments[-1]) {
  estimate <- prepare[[method]]()
  seconds <- system.time(
    factors <- tryCatch(suppressMessages(suppressWarnings(estimate())), error = function(e) rep(NaN, ncol(dense)))
  )[["elapsed"]]
  writeLines(sprintf("%.12g", c(seconds, factors)), file.path(folder, paste0(method, ".txt")))
}
