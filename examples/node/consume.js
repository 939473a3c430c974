// Prints the next COUNT results, through a consumer group:  node consume.js COUNT
const { createClient } = require("redis");

const RESULTS = "cf:{default}:results";
const GROUP = "example";

/** @param {Record<string, string>} result */
function show(result) {
  const keyword = JSON.parse(result.payload).q;
  if (result.status === "succeeded") {
    console.log(keyword, "succeeded:", JSON.parse(result.body).organic[0].link);
  } else {
    console.log(keyword, "has no data:", result.detail);
  }
}

/** @param {number} count */
async function main(count) {
  const client = createClient({ url: process.env.REDIS_URL });
  await client.connect();
  await client.xGroupCreate(RESULTS, GROUP, "0", { MKSTREAM: true }).catch((error) => {
    if (!error.message.includes("BUSYGROUP")) throw error;
  });
  while (count > 0) {
    const [stream] = await client.xReadGroup(GROUP, "node", { key: RESULTS, id: ">" }, { COUNT: count, BLOCK: 0 });
    for (const { id, message } of stream.messages) {
      show(message);
      await client.xAck(RESULTS, GROUP, id);
      count -= 1;
    }
  }
  await client.disconnect();
}

main(Number(process.argv[2]));
