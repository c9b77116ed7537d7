import { revalidatePath } from "next/cache";

async function count() {
  "use server";
  globalThis.clicks = (globalThis.clicks ?? 0) + 1;
  revalidatePath("/");
}

export default function Page() {
  return <form action={count}><h1>clicks: {globalThis.clicks ?? 0}</h1><button>Count</button></form>;
}
