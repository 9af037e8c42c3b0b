# Write a randomForest or RRF forest as the CSV node table that `rulec import` reads:
#
#   source("write_node_table.R")
#   write_node_table(forest, "forest.csv")

write_node_table <- function(forest, path) {
  tree <- function(k) randomForest::getTree(forest, k, labelVar = TRUE)
  nodes <- do.call(rbind, lapply(seq_len(forest$ntree), tree))
  variable <- match(as.character(nodes[["split var"]]), rownames(forest$importance))
  as_json <- function(levels) {
    if (!is.character(levels)) return("")
    paste0("[", paste0('"', gsub('(["\\\\])', "\\\\\\1", levels), '"', collapse = ","), "]")
  }
  nodes$levels <- vapply(forest$forest$xlevels, as_json, "")[variable]
  nodes$ordered <- (forest$forest$ncat == 1)[variable]
  # write.csv keeps 15 digits, and a double needs 17.
  numbers <- vapply(nodes, is.double, TRUE)
  nodes[numbers] <- lapply(nodes[numbers], sprintf, fmt = "%.17g")
  write.csv(nodes, path, row.names = FALSE, fileEncoding = "UTF-8")
}
