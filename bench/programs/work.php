<?php
// Usage: php work.php ROUNDS. Ordinary PHP: arrays, strings, sorting and JSON.

$total = 0;
for ($round = 0; $round < (int)$argv[1]; $round++) {
    $rows = [];
    for ($i = 0; $i < 20000; $i++)
        $rows[] = ["id" => $i, "name" => md5("$round/$i"), "tags" => explode(",", "a,b$i,c")];
    usort($rows, fn($a, $b) => strcmp($a["name"], $b["name"]));
    $total += count(json_decode(json_encode($rows), true));
}
echo "$total\n";
