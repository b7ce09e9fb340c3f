# Usage: Rscript speed.R FOLDER. Prints the seconds that scran takes on FOLDER/counts.mtx (cells x genes): first with
# the clusters of labels.txt, then with those of quickCluster.
folder <- commandArgs(TRUE)[1]
counts <- as(Matrix::t(Matrix::readMM(file.path(folder, "counts.mtx"))), "CsparseMatrix")
labels <- readLines(file.path(folder, "labels.txt"))
invisible(loadNamespace("scran"))
set.seed(0)
seconds <- function(clusters) system.time(scran::calculateSumFactors(counts, clusters = clusters()))[["elapsed"]]
cat(seconds(function() labels), seconds(function() scran::quickCluster(counts)), "\n")
