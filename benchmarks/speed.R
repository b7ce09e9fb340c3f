# Usage: Rscript speed.R FOLDER. Prints the seconds that scran takes on FOLDER/counts.mtx (cells x genes) and labels.txt.
folder <- commandArgs(TRUE)[1]
counts <- as(Matrix::t(Matrix::readMM(file.path(folder, "counts.mtx"))), "CsparseMatrix")
labels <- readLines(file.path(folder, "labels.txt"))
invisible(loadNamespace("scran"))
cat(system.time(scran::calculateSumFactors(counts, clusters = labels))[["elapsed"]], "\n")
