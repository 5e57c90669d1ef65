<?php
// Builds accounts with their entries, and follows transfers between them at random.
mt_srand(3);
$accounts = [];
for ($index = 0; $index < 60000; $index++) {
    $accounts[] = (object) ['name' => "account $index", 'entries' => [mt_rand(1, 99)], 'next' => null];
}
foreach ($accounts as $account) {
    $account->next = $accounts[mt_rand(0, count($accounts) - 1)];
}
$sum = 0;
for ($step = 0; $step < 200000; $step++) {
    $account = $accounts[mt_rand(0, count($accounts) - 1)]->next;
    $account->entries[] = strlen($account->next->name);
    $sum += array_sum($account->next->entries);
}
echo $sum, "\n";
